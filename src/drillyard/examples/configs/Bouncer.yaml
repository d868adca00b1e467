behaviors:
  Bouncer:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.003
      beta: 0.001
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic: {gamma: 0.3}
    time_horizon: 10
    max_steps: 100000
    summary_freq: 10000
env_settings:
  num_areas: 128
