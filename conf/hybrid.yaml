l2_decay: 0.08
switchover: 0.1
