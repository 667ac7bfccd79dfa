package command

import "os"

func socketPair() (ours, theirs *os.File, err error) { return nil, nil, errNoWarmOnWindows }
