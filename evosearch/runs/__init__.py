"""One stored run or study: making it, finding it, reading it and using it again."""
