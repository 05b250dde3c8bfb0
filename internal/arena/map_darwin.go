package arena

func adviseHugePages([]byte, bool) {}
