package atomicfile

import "os"

// Write is not atomic on Windows, which the library does not support. It is here so that the CLI builds there.
func Write(path string, data []byte, mode os.FileMode) error { return os.WriteFile(path, data, mode) }
