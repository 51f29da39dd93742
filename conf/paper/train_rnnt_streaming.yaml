base: parts/conformer.yaml
joiner: rnnt
batch_bins: 4000000  # its lattice needs the memory
accum_grad: 8
