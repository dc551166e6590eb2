"""Documents in, statements out: extraction, macros, parsing, and the meaning of symbols."""
