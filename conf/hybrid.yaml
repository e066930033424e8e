l2_decay: 0.06
switchover: 0.1
restarts: true
