"""info, plot, video and export. They read run files, and never initialize MPI."""
