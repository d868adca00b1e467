behaviors:
  Hallway:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.001
      beta: 0.02
    network_settings:
      hidden_units: 32
      num_layers: 1
      memory: {sequence_length: 16, memory_size: 64}
    reward_signals:
      extrinsic: {gamma: 0.97}
    time_horizon: 48
    max_steps: 150000
    summary_freq: 15000
env_settings:
  num_areas: 64
