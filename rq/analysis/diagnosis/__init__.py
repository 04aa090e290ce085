"""Find what is wrong with a run: `check` looks at its dumps, and `why` at its rollouts too."""
