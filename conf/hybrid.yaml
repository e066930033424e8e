l2_decay: auto
switchover: 0.1
restarts: true
