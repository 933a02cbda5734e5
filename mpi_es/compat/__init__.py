"""Every use of a private Numba or MuJoCo API. setup.cfg caps the versions that they match."""
