base: parts/stock_transducer.yaml
