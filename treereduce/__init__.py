"""MapReduce that you can watch, break and trust."""
