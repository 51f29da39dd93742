base: common.yaml
joiner: rnnt
joiner_conf:
    joint_size: 64
