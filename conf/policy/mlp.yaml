name: mlp
hidden: [16]
activation: tanh
