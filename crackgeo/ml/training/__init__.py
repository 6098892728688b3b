"""Training of the shipped networks. It needs only torch, Ultralytics and the shards."""
