package host

import "net"

// SocketAnswers returns nil if something listens on the Unix socket.
func SocketAnswers(path string) error {
	conn, err := net.Dial("unix", path)
	if err != nil {
		return err
	}
	return conn.Close()
}
