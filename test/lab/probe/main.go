// Command probe runs in a pod of the lab. It prints the kernel's command line, and the answer to each URL that it is given.
package main

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
)

type answer struct {
	URL, Body string
	Status    int
}

func main() {
	commandLine, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		log.Fatal(err)
	}
	var answers []answer
	for _, url := range os.Args[1:] {
		a, err := get(url)
		if err != nil {
			log.Fatal(err)
		}
		answers = append(answers, a)
	}
	if err := json.NewEncoder(os.Stdout).Encode(map[string]any{"CommandLine": string(commandLine), "Answers": answers}); err != nil {
		log.Fatal(err)
	}
}

func get(url string) (answer, error) {
	resp, err := http.Get(url)
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return answer{URL: url, Body: string(body), Status: resp.StatusCode}, err
}
