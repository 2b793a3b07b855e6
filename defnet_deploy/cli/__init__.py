"""The command line: parse, call, print. Commands import their work late, so that --help is instant."""
