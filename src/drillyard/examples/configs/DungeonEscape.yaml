behaviors:
  DungeonEscape:
    trainer_type: poca
    hyperparameters:
      batch_size: 512
      buffer_size: 2048
      learning_rate: 0.003
      beta: 0.005
    network_settings:
      hidden_units: 32
      num_layers: 1
    reward_signals:
      extrinsic: {gamma: 0.95}
    time_horizon: 40
    max_steps: 60000
    summary_freq: 6000
env_settings:
  num_areas: 24
