package policy

import (
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// This file makes up the identities on which rules are tried before any request arrives.

// genuine is the identity of a bot's own request when all goes well.
func genuine(bot *bots.Bot) Client {
	if bot.Verifiable() {
		return Client{Location: anywhere{}, Identity: verify.Identity{Bot: bot, Verdict: verify.Verified}}
	}
	return Client{Location: anywhere{}, Identity: verify.Identity{Bot: bot, Verdict: verify.Unverified, Reason: verify.NoMethod}}
}

// genuineForms returns the identities of a bot's own requests, signed or not.
func genuineForms(bot *bots.Bot) []Client {
	if bot.TokenOnly() {
		return nil
	}
	return append(signedForms(bot), genuine(bot))
}

// signedForms returns the identities of a bot's own signed requests.
func signedForms(bot *bots.Bot) []Client {
	var forms []Client
	for _, signer := range bot.Signers {
		forms = append(forms, signedBy(signer, bot))
	}
	return forms
}

// signedBy is the identity that a valid signature gives. bot is nil for a signer
// outside the catalogue.
func signedBy(signer string, bot *bots.Bot) Client {
	id := Client{Identity: verify.Identity{Bot: bot, Verdict: verify.Verified, Signature: verify.SignatureValid, Signer: signer}}
	id.Location = anywhere{}
	if bot == nil {
		id.Bot = bots.Unlisted
		id.Verdict = verify.Signed
	}
	return id
}

// claimantForms returns the identities that a request under a bot's name can have.
func claimantForms(bot *bots.Bot) []Client {
	if bot.TokenOnly() {
		return nil
	}
	forms := []Client{genuine(bot), {Identity: verify.Identity{Bot: bot, Verdict: verify.Unverified}}}
	// A bot without addresses is disproven by an invalid signature.
	if bot.MismatchIsFake || !bot.HasAddresses() {
		forms = append(forms, Client{Identity: verify.Identity{Bot: bot, Verdict: verify.Spoofed}})
	}
	return forms
}
