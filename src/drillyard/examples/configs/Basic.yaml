behaviors:
  Basic:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.003
      beta: 0.05
    network_settings:
      hidden_units: 32
      num_layers: 1
    reward_signals:
      extrinsic: {gamma: 0.99}
    time_horizon: 32
    max_steps: 50000
    summary_freq: 5000
env_settings:
  num_areas: 32
