"""Problems: parameter vectors and seeds in, episode records and observation moments out."""
