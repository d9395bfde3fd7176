package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/botgate/botgate/internal/persist"
)

var client = &http.Client{
	Timeout:   10 * time.Second,
	Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	// A redirect would turn the POST into a GET, or hand the secret URL to another host.
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// message has the text twice: Slack and Mattermost read text, and Discord reads content.
type message struct {
	Text    string `json:"text"`
	Content string `json:"content"`
	Event   string `json:"event"`
	Site    string `json:"site,omitempty"`
	Bot     string `json:"bot,omitempty"`
}

// Webhook returns a receiver that posts to a URL. That is a secret, so no error repeats it.
func Webhook(address string) (Receiver, error) {
	target, err := url.Parse(address)
	if err != nil || target.Hostname() == "" || target.Scheme != "https" && target.Scheme != "http" {
		return nil, errors.New("this is not a URL such as https://chat.example.com/hooks/…; give the whole URL of an incoming webhook")
	}
	return func(ctx context.Context, event Event) error {
		err := post(ctx, address, event)
		if failed, ok := errors.AsType[*url.Error](err); ok {
			return failed.Err
		}
		return err
	}, nil
}

func post(ctx context.Context, address string, event Event) error {
	body, err := json.Marshal(message{Text: event.Text, Content: event.Text, Event: event.Name, Site: event.Site, Bot: event.Bot})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", persist.UserAgent)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("the receiver answered %d, and redirects are not followed; give notify the final URL", response.StatusCode)
	}
	return fmt.Errorf("the receiver answered %d", response.StatusCode)
}

// defuse breaks what chats turn into a mention or a link, some of them even inside code.
var defuse = strings.NewReplacer("`", "'", "@", "(at)", "<", "(", ">", ")", "#", "(hash)", ".", "[.]", "://", "[:]//", `\`, "/")

// Quote makes a client's text safe in a chat's message, and short.
func Quote(text string) string {
	const longest = 100 // three flows then fit in Discord's 2,000 characters
	runes := []rune(defuse.Replace(text))
	for i, r := range runes {
		if r > unicode.MaxASCII && r != '…' || !unicode.IsPrint(r) { // other scripts have dots and at signs too
			runes[i] = '?'
		}
	}
	if len(runes) > longest {
		runes = append(runes[:longest], '…')
	}
	return "`" + string(runes) + "`"
}
