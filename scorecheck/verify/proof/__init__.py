"""Terms, the kernel that proves claims about them, and the refuter that evaluates them in models."""
