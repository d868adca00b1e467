behaviors:
  Soccer:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.002
      beta: 0.002
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic: {gamma: 0.97}
    time_horizon: 40
    max_steps: 150000
    summary_freq: 15000
    self_play:
      save_steps: 10000
      swap_steps: 5000
      team_change: 50000
      window: 10
      play_against_latest_model_ratio: 0.3
env_settings:
  num_areas: 32
