"""The last stages. Each makes one attempt over the network, and is imported only if it is used."""
