behaviors:
  Pyramids:
    trainer_type: ppo
    hyperparameters:
      batch_size: 512
      buffer_size: 4096
      learning_rate: 0.002
      beta: 0.01
    network_settings:
      hidden_units: 64
      num_layers: 2
      vis_encode_type: fully_connected
    reward_signals:
      extrinsic: {gamma: 0.97}
      curiosity:
        strength: 0.02
        gamma: 0.97
        network_settings: {hidden_units: 32, num_layers: 1, vis_encode_type: fully_connected}
      gail:
        strength: 0.01
        gamma: 0.9
        learning_rate: 0.002
        use_actions: true
        network_settings: {hidden_units: 32, num_layers: 1, vis_encode_type: fully_connected}
        demo_path: Pyramids.demo
    time_horizon: 64
    max_steps: 250000
    summary_freq: 25000
env_settings:
  num_areas: 128
