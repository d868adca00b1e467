behaviors:
  3DBall:
    trainer_type: ppo
    hyperparameters:
      batch_size: 512
      buffer_size: 4096
      learning_rate: 0.001
      beta: 0.001
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic: {gamma: 0.97}
    time_horizon: 64
    max_steps: 500000
    summary_freq: 50000
env_settings:
  num_areas: 8
