"""What the models on a GPU share: transformer, KV cache, kernels, CUDA graphs and sampling."""
