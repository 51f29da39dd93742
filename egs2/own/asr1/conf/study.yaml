base: small/study.yaml
