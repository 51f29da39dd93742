# ESPnet's own transducer with full context.
base: [parts/stock_transducer.yaml, parts/short.yaml]
