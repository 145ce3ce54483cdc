resource "azurerm_dns_zone" "main" {
  name                = "shop.example"
  resource_group_name = azurerm_resource_group.main.name
}

resource "azurerm_dns_a_record" "main" {
  name                = "www"
  resource_group_name = azurerm_resource_group.main.name
  zone_name           = azurerm_dns_zone.main.name
  ttl                 = 300
  records             = ["192.0.2.1"]
}

resource "azurerm_private_dns_zone" "main" {
  name                = "shop.internal"
  resource_group_name = azurerm_resource_group.main.name
}

resource "azurerm_virtual_network" "main" {
  name                = "shop"
  resource_group_name = azurerm_resource_group.main.name
  location            = azurerm_resource_group.main.location
  address_space       = ["10.0.0.0/16"]
}

resource "azurerm_private_dns_zone_virtual_network_link" "main" {
  name                  = "shop"
  resource_group_name   = azurerm_resource_group.main.name
  private_dns_zone_name = azurerm_private_dns_zone.main.name
  virtual_network_id    = azurerm_virtual_network.main.id
}

resource "azurerm_servicebus_namespace" "main" {
  name                = "shop-bus"
  resource_group_name = azurerm_resource_group.main.name
  location            = azurerm_resource_group.main.location
  sku                 = "Standard"
}

resource "azurerm_servicebus_queue" "main" {
  name         = "orders"
  namespace_id = azurerm_servicebus_namespace.main.id
}

output "name_server" {
  value     = sort(azurerm_dns_zone.main.name_servers)[0]
  sensitive = true
}

output "record" {
  value     = azurerm_dns_a_record.main.fqdn
  sensitive = true
}

output "bus" {
  value     = azurerm_servicebus_namespace.main.default_primary_connection_string
  sensitive = true
}
