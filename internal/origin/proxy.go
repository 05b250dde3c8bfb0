package origin

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

var errProxy = errors.New("the proxy did not pass the request on")

// ParseProxy reads a forward proxy's URL. Its error does not quote the text, which may hold a password.
func ParseProxy(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
		return nil, errors.New("use an http URL with no path, such as http://proxy:3128, also for an https origin")
	}
	return u, nil
}

// basicAuthorization returns the header for a URL's credentials, or "".
func basicAuthorization(user *url.Userinfo) string {
	if user == nil {
		return ""
	}
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

// connectRequest asks a proxy for a tunnel to an address.
func connectRequest(address, authorization string) []byte {
	request := []byte("CONNECT " + address + " HTTP/1.1\r\n")
	request = appendField(request, "Host", address)
	request = appendField(request, "Proxy-Authorization", authorization)
	return append(request, "\r\n"...)
}

// openTunnel reads nothing beyond the proxy's answer, since in TLS the client speaks first.
func openTunnel(tcp *tcpConn, request []byte) error {
	if _, err := tcp.Write(request); err != nil {
		return fmt.Errorf("%w: %w", errProxy, err)
	}
	reader := bufio.NewReader(tcp)
	if _, err := peekHead(reader); err != nil {
		return fmt.Errorf("%w: %w", errProxy, err)
	}
	var answer head
	if answer.parse(reader) != nil || answer.status < http.StatusOK || answer.status >= http.StatusMultipleChoices {
		return fmt.Errorf("%w: it answered %d", errProxy, answer.status)
	}
	return nil
}
