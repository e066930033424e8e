name: gru
hidden: [16]
