"""The `Callback` interface, and the built-in callbacks: progress lines and TensorBoard."""
