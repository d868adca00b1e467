behaviors:
  3DBall:
    trainer_type: ppo
    hyperparameters:
      batch_size: 1024
      buffer_size: 8192
      learning_rate: 0.0007
      beta: 0.01
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic: {gamma: 0.99}
    time_horizon: 64
    max_steps: 600000
    summary_freq: 50000
env_settings:
  num_areas: 12
