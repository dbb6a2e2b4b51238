package protect

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/client-go/kubernetes"

	"knarr/cmd/command"
	"knarr/internal/controlplane/credentials"
	"knarr/internal/protocol/join"
	"knarr/internal/protocol/token"
)

// TokenCommand returns knarr token.
func TokenCommand() *cli.Command {
	return &cli.Command{
		Name: "token", Usage: "Manage expiring tokens for agents, and rotate the server's", HideHelpCommand: true,
		Subcommands: []*cli.Command{
			{
				Name: "create", Usage: "Store a token and print it", ArgsUsage: "[TOKEN]",
				Action: connected(createToken),
				Flags: []cli.Flag{
					&cli.DurationFlag{
						Name: "ttl", Value: 24 * time.Hour, Usage: "Expire after this `DURATION`; 0 means never",
					},
					&cli.StringFlag{Name: "description", Usage: "`TEXT` that says what it is for"},
					command.KubeconfigFlag(), unsupportedFlag("groups"), unsupportedFlag("usages"),
				},
			},
			joinCommand(),
			rotateTokenCommand(),
			{Name: "generate", Usage: "Print a random token without storing it", Action: generateToken},
			{
				Name: "list", Aliases: []string{"ls"}, Usage: "List the tokens, without their secrets",
				Action: connected(listTokens),
				Flags:  []cli.Flag{command.OutputFlag(), command.KubeconfigFlag()},
			},
			{
				Name: "delete", Usage: "Delete tokens; nodes that joined with them stay", ArgsUsage: "ID|TOKEN...",
				Action: connected(deleteTokens),
				Flags:  []cli.Flag{command.KubeconfigFlag()},
			},
		},
	}
}

func unsupportedFlag(name string) cli.Flag {
	return &cli.StringFlag{Name: name, Hidden: true, Action: func(*cli.Context, string) error {
		return fmt.Errorf("knarr has no --%s: a token only joins agents and gives no access to the API, "+
			"so leave it out", name)
	}}
}

func connected(run func(*cli.Context, kubernetes.Interface) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		api, err := command.API(c)
		if err != nil {
			return err
		}
		client, err := kubernetes.NewForConfig(api)
		if err != nil {
			return err
		}
		return run(c, client)
	}
}

func generateToken(c *cli.Context) error {
	secret, err := credentials.GenerateBootstrapToken()
	if err == nil {
		fmt.Fprintln(c.App.Writer, secret)
	}
	return err
}

func createToken(c *cli.Context, client kubernetes.Interface) error {
	if c.Duration("ttl") < 0 || c.NArg() > 1 {
		return errors.New("create takes at most one token, and a --ttl of 0 or more")
	}
	whole, err := store(c, client, c.Args().First(), c.String("description"))
	if err == nil {
		fmt.Fprintln(c.App.Writer, whole)
	}
	return err
}

// store makes up the secret if it is empty, and returns the whole token.
func store(c *cli.Context, client kubernetes.Interface, secret, description string) (string, error) {
	ca, err := client.Discovery().RESTClient().Get().AbsPath(join.CACertsPath).DoRaw(c.Context)
	if err == nil && secret == "" {
		secret, err = credentials.GenerateBootstrapToken()
	}
	if err == nil {
		err = credentials.NewBootstrapTokens(client).Create(c.Context, secret, c.Duration("ttl"), description)
	}
	return token.Token{CAHash: token.HashCA(ca), Secret: secret}.Encode(), err
}

func listTokens(c *cli.Context, client kubernetes.Interface) error {
	tokens, err := credentials.NewBootstrapTokens(client).List(c.Context)
	if err != nil {
		return err
	}
	return command.Print(c, tokens, func(out io.Writer) error {
		rows := [][]string{{"ID", "EXPIRES", "DESCRIPTION"}}
		for _, info := range tokens {
			expires := "never"
			if !info.Expires.IsZero() {
				expires = info.Expires.Format(time.RFC3339)
			}
			rows = append(rows, []string{info.ID, expires, info.Description})
		}
		return command.Table(out, rows)
	})
}

func deleteTokens(c *cli.Context, client kubernetes.Interface) error {
	if !c.Args().Present() {
		return errors.New("name the tokens to delete: `knarr token list` shows their IDs")
	}
	for _, given := range c.Args().Slice() {
		parsed, err := token.Parse(given)
		if err != nil {
			return err
		}
		id, err := credentials.NewBootstrapTokens(client).Delete(c.Context, parsed.Secret)
		if err != nil {
			return err
		}
		fmt.Fprintln(c.App.Writer, "deleted", id)
	}
	return nil
}
