# `_target_` is called with the observation space, the action space and any keys that you add.
name: module
_target_: null
