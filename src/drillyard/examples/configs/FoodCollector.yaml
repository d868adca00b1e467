behaviors:
  FoodCollector:
    trainer_type: ppo
    hyperparameters:
      batch_size: 512
      buffer_size: 4096
      learning_rate: 0.002
      beta: 0.005
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic: {gamma: 0.93}
    time_horizon: 32
    max_steps: 600000
    summary_freq: 60000
env_settings:
  num_areas: 128
