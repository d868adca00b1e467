behaviors:
  RollerBall:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.002
      beta: 0.001
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic: {gamma: 0.95}
    time_horizon: 32
    max_steps: 80000
    summary_freq: 8000
env_settings:
  num_areas: 32
