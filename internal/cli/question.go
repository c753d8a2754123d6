package cli

const askSetting = "ask"
