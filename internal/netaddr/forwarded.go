package netaddr

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// This file reads the headers in which proxies and CDNs name their client.
//
// Anyone can send such a header, so none proves who a client is. But one can
// show that the address which we judged may be a proxy's. The live gate and the
// audit both ask Hops.GoBeyond about that, so that they reach the same verdict.

// ChainHeader is the header to which each proxy appends its own client.
const ChainHeader = "X-Forwarded-For"

// ClientHeaders are the other headers that name a client, in canonical form.
var ClientHeaders = []string{
	"Cf-Connecting-Ip", "Cf-Connecting-Ipv6", "Cloudfront-Viewer-Address", "Do-Connecting-Ip", "Fastly-Client-Ip",
	"Fly-Client-Ip", "Forwarded", "Incap-Client-Ip", "True-Client-Ip", "X-Azure-Clientip", "X-Azure-Socketip",
	"X-Client-Ip", "X-Cluster-Client-Ip", "X-Envoy-External-Address", "X-Nf-Client-Connection-Ip",
	"X-Original-Forwarded-For", "X-Real-Ip", "X-Sucuri-Clientip", "X-Vercel-Forwarded-For",
}

// Hops is what a request's forwarding headers say, as lists with commas. The
// zero Hops is that of a request without such headers.
type Hops struct {
	// Chain is from ChainHeader. The hop nearest to us is its last.
	Chain string
	// Named is from all of the ClientHeaders.
	Named string
}

// ReadHops returns the hops that a request names.
func ReadHops(header http.Header) Hops {
	hops := Hops{Chain: strings.Join(header[ChainHeader], ", ")}
	for _, name := range ClientHeaders {
		hops.AddNamed(name, strings.Join(header[name], ", "))
	}
	return hops
}

// AddNamed adds the value of one of the ClientHeaders. name may be empty if it is not known.
func (h *Hops) AddNamed(name, value string) {
	switch {
	case strings.Contains(value, "="):
		value = clientsInForwarded(value)
	case strings.EqualFold(name, "Cloudfront-Viewer-Address"): // its port follows even IPv6 without brackets
		value = value[:max(strings.LastIndexByte(value, ':'), 0)]
	}
	if h.Named != "" && value != "" {
		h.Named += ", "
	}
	h.Named += value
}

// clientsInForwarded turns the Forwarded header of RFC 7239 into a plain list.
func clientsInForwarded(value string) string {
	var clients []string
	for pair := range strings.FieldsFuncSeq(strings.ToLower(value), func(r rune) bool { return r == ',' || r == ';' }) {
		if client, ok := strings.CutPrefix(strings.TrimSpace(pair), "for="); ok {
			clients = append(clients, strings.Trim(client, `"`))
		}
	}
	return strings.Join(clients, ", ")
}

// GoBeyond reports whether there is a sign of a hop further away than client.
// isProxy knows the site's own proxies. It is nil if the request came from none
// of them: then no forwarding header has a reason to be there.
func (h Hops) GoBeyond(client netip.Addr, isProxy func(netip.Addr) bool) bool {
	if isProxy == nil {
		return h != Hops{}
	}
	chain := lastHops(h.Chain)
	nearer := []netip.Addr{client}
	if i := slices.Index(chain, client); i >= 0 {
		nearer = chain[i:]
	}
	return slices.ContainsFunc(slices.Concat(chain, lastHops(h.Named)), func(hop netip.Addr) bool {
		return !slices.Contains(nearer, hop) && (!hop.IsValid() || !isProxy(hop))
	})
}

// lastHops returns the end of a list, which a client can make as long as it likes.
// A hop that a proxy chose to hide (RFC 7239, section 6) is an invalid address.
func lastHops(list string) []netip.Addr {
	const most = 32
	words := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	var hops []netip.Addr
	for _, word := range words[max(len(words)-most, 0):] {
		addr := ParseAddr(word)
		if addr.IsValid() || word == "unknown" || word[0] == '_' {
			hops = append(hops, addr)
		}
	}
	return hops
}

// ParseAddr reads an address with or without brackets and a port. The result is invalid for any other text.
func ParseAddr(text string) netip.Addr {
	addr, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		addr = withPort.Addr()
	}
	return Client(addr)
}
