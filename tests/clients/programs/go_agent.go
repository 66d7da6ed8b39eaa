// An agent on Go's net/http and Chat Completions: go_agent [http1.1] TASK
package main

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
)

const tools = `[{"type": "function", "function": {"name": "bash",
	"parameters": {"type": "object", "properties": {"command": {"type": "string"}}}}}]`

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ask(client *http.Client, messages []message) message {
	body, err := json.Marshal(map[string]any{"model": "gpt-4o", "messages": messages, "tools": json.RawMessage(tools)})
	check(err)
	request, err := http.NewRequest("POST", os.Getenv("OPENAI_BASE_URL")+"/chat/completions", bytes.NewReader(body))
	check(err)
	request.Header.Set("Authorization", "Bearer "+os.Getenv("OPENAI_API_KEY"))
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	check(err)
	defer response.Body.Close()
	var reply struct{ Choices []struct{ Message message } }
	check(json.NewDecoder(response.Body).Decode(&reply))
	return reply.Choices[0].Message
}

func run(call toolCall) message {
	var arguments struct{ Command string }
	check(json.Unmarshal([]byte(call.Function.Arguments), &arguments))
	shell := exec.Command("sh", "-c", arguments.Command)
	output, _ := shell.CombinedOutput()
	content := fmt.Sprintf("%s\nExit code %d", output, shell.ProcessState.ExitCode())
	return message{Role: "tool", ToolCallID: call.ID, Content: content}
}

func main() {
	client := &http.Client{}
	if os.Args[1] == "http1.1" {
		client.Transport = &http.Transport{TLSNextProto: map[string]func(string, *tls.Conn) http.RoundTripper{}}
	}
	messages := []message{{Role: "user", Content: os.Args[len(os.Args)-1]}}
	for turn := 0; turn < 60; turn++ {
		reply := ask(client, messages)
		if len(reply.ToolCalls) == 0 {
			return
		}
		messages = append(messages, reply)
		for _, call := range reply.ToolCalls {
			messages = append(messages, run(call))
		}
	}
}
