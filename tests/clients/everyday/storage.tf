resource "azurerm_storage_account" "main" {
  name                     = "shopdata"
  resource_group_name      = azurerm_resource_group.main.name
  location                 = azurerm_resource_group.main.location
  account_tier             = "Standard"
  account_replication_type = "LRS"
  tags                     = { team = var.team }
}

resource "azurerm_storage_container" "main" {
  name               = "images"
  storage_account_id = azurerm_storage_account.main.id
}

resource "azurerm_storage_container" "by_name" {
  name                 = "by-name"
  storage_account_name = azurerm_storage_account.main.name
}

resource "azurerm_storage_blob" "main" {
  name                   = "note.txt"
  storage_account_name   = azurerm_storage_account.main.name
  storage_container_name = azurerm_storage_container.by_name.name
  type                   = "Block"
  source_content         = "Hello."
}

resource "azurerm_key_vault" "main" {
  name                = "shop-vault"
  resource_group_name = azurerm_resource_group.main.name
  location            = azurerm_resource_group.main.location
  tenant_id           = data.azurerm_client_config.current.tenant_id
  sku_name            = "standard"
}

resource "azurerm_key_vault_secret" "main" {
  name         = "password"
  value        = "s3cret"
  key_vault_id = azurerm_key_vault.main.id
}

output "blob" {
  value     = azurerm_storage_account.main.primary_blob_endpoint
  sensitive = true
}

output "storage" {
  value     = azurerm_storage_account.main.primary_connection_string
  sensitive = true
}

output "secret" {
  value     = azurerm_key_vault_secret.main.id
  sensitive = true
}
