model: ollama
limits: {steps: 17}
prompt: {sections: {house: true}}
