# @package _global_
# Commands cannot reach the network. Try: dshconf patch=[offline]
permissions:
  network: false
