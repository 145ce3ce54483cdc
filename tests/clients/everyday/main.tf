terraform {
  required_providers {
    azurerm = { source = "registry.terraform.io/hashicorp/azurerm" }
  }
}

provider "azurerm" {
  features {}
}

variable "team" {
  default = "a"
}

data "azurerm_client_config" "current" {}

resource "azurerm_resource_group" "main" {
  name     = "shop"
  location = "West Europe"
}
