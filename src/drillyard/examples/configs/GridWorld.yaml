behaviors:
  GridWorld:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.003
      beta: 0.01
    network_settings:
      hidden_units: 32
      num_layers: 1
      vis_encode_type: fully_connected
      goal_conditioning_type: hyper
    reward_signals:
      extrinsic: {gamma: 0.9}
    time_horizon: 8
    max_steps: 100000
    summary_freq: 10000
env_settings:
  num_areas: 128
