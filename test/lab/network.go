package main

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
)

func (r *rack) startNetwork(ctx context.Context) error {
	err := ip(ctx, "link set lo up", "link add "+bridge+" address 00:00:5e:00:53:fe type bridge",
		"address add "+serverIP+"/24 dev "+bridge, "link set "+bridge+" up")
	if err != nil {
		return err
	}
	for i, port := range forwardedPorts {
		inherited := os.NewFile(uintptr(3+i), port)
		listener, err := net.FileListener(inherited)
		if err != nil {
			return err
		}
		inherited.Close() // or each of our children would inherit it too
		go forward(listener, "127.0.0.1:"+port)
	}
	return r.serveImages()
}

// ip runs commands of iproute2.
func ip(ctx context.Context, commands ...string) error {
	for _, command := range commands {
		if _, err := output(ctx, "ip", strings.Fields(command)...); err != nil {
			return err
		}
	}
	return nil
}

// forward connects each of a listener's clients to an address.
func forward(listener net.Listener, to string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			server, err := net.Dial("tcp", to)
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(server, client)
				server.Close()
			}()
			_, _ = io.Copy(client, server)
		}()
	}
}

// downloadsLog has a line for each request to the web server, which ends with the client's IP and the path.
const downloadsLog = "downloads.log"

func (r *rack) serveImages() error {
	file, err := os.OpenFile(inState(downloadsLog), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", imagesAddress)
	if err != nil {
		return err
	}
	files := http.NewServeMux()
	files.Handle("/", http.FileServer(http.Dir(r.images)))
	files.Handle("/lab/", http.StripPrefix("/lab", http.FileServer(http.Dir(inState("www")))))
	downloads := log.New(file, "", log.Ltime)
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { //nolint:errcheck // ends with the lab
		client, _, _ := net.SplitHostPort(req.RemoteAddr)
		downloads.Println(client, req.URL.Path)
		files.ServeHTTP(w, req)
	}))
	return nil
}
