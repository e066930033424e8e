l2_decay: 0.01
switchover: 0.1
