behaviors:
  Pendulum-v1:
    trainer_type: sac
    max_steps: 20_000
    summary_freq: 2_000
    time_horizon: 20
    hyperparameters:
      batch_size: 128
      buffer_size: 20_000
      buffer_init_steps: 1000
      steps_per_update: 2
      learning_rate: 0.002
      tau: 0.02
      init_entcoef: 0.1
    network_settings: {hidden_units: 64, normalize: true}
    reward_signals:
      extrinsic: {gamma: 0.98, strength: 0.2}
env_settings:
  num_areas: 4
